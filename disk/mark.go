package disk

// hasMark reports whether the bootstate partition has a text at an offset. An unreadable mark counts as absent.
func (l Layout) hasMark(offset int64, text string) bool {
	found := make([]byte, len(text))
	return l.readAt(l.BootState, offset, found) == nil && string(found) == text
}

// setMark writes a mark. An empty text clears it.
func (l Layout) setMark(offset int64, text string) error {
	mark := make([]byte, blockSize)
	copy(mark, text)
	return l.write(l.BootState, offset, mark)
}
