package reserve

// SmallHeap is in the environment of Kubernetes' programs. By default, Go lets a heap grow to twice what is in use.
const SmallHeap = "GOGC=40"
