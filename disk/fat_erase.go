package disk

import (
	"bufio"
	"bytes"
	"io"
	"regexp"
	"strings"
)

// base64Run matches base64 in UTF-8 or UTF-16.
var base64Run = regexp.MustCompile(`(?:[A-Za-z0-9+/]\x00?){24,}`)

// EraseFromBoot overwrites each piece of a secret in base64 on the boot partition: in files, and in what is left of
// deleted ones. It leaves a piece that the text to keep has too, such as the start of any certificate.
func (l Layout) EraseFromBoot(secret, keep string) error {
	var found []piece
	err := l.view(l.Boot, func(r *io.SectionReader) error {
		partition, sector, blank := bufio.NewReaderSize(r, mib), make([]byte, sectorSize), make([]byte, sectorSize)
		for at := int64(0); at < r.Size(); at += sectorSize {
			if _, err := io.ReadFull(partition, sector); err != nil {
				return err
			} else if bytes.Equal(sector, blank) {
				continue
			}
			for _, run := range base64Run.FindAllIndex(sector, -1) {
				text := strings.ReplaceAll(string(sector[run[0]:run[1]]), "\x00", "")
				if strings.Contains(secret, text) && !strings.Contains(keep, text) {
					found = append(found, piece{at + int64(run[0]), bytes.Repeat([]byte(" "), run[1]-run[0])})
				}
			}
		}
		return nil
	})
	for _, one := range found {
		if err == nil {
			err = l.writeAndCompare(l.Boot, one)
		}
	}
	return err
}
