package bootenv

// The tests under U-Boot and GRUB are outside this package, because they import disk.
var (
	ScriptText    = scriptText
	ScriptImage   = scriptImage
	Encode        = State.encode
	Decode        = decode
	EncodeForGRUB = State.encodeForGRUB
)

const ScriptOffset = scriptOffset
