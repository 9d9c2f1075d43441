package main

import "runtime/debug"

// keepHeapSmall is for init, the agent and the console, which live long and allocate little. It gives back what the
// start of ctl has left as garbage.
func keepHeapSmall() {
	debug.SetGCPercent(25)
	debug.FreeOSMemory()
}
