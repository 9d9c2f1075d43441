package disk

// Choose is Find without the machine's own disks.
var Choose = choose
