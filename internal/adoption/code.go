package adoption

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

const (
	// codeAlphabet is Crockford's, which has no letters that look like digits.
	codeAlphabet = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
	// codeLength gives 100 bits. An impostor gets a proof that it can test guesses against at leisure, so the code
	// must be too long for that. Then the node needs no limit on attempts either, with which a stranger could lock
	// the owner out.
	codeLength = 20
)

// Code is the secret on a waiting node's console, as four groups of five characters.
type Code string

// NewCode returns a random code.
func NewCode() Code {
	symbols := make([]byte, codeLength)
	_, _ = rand.Read(symbols) // It never fails.
	for i, random := range symbols {
		symbols[i] = codeAlphabet[int(random)%len(codeAlphabet)]
	}
	return grouped(string(symbols))
}

func grouped(s string) Code { return Code(s[:5] + "-" + s[5:10] + "-" + s[10:15] + "-" + s[15:]) }

var lookAlikes = strings.NewReplacer("O", "0", "I", "1", "L", "1")

// ParseCode reads a code as a person types it: in any case, and with any dashes or spaces. Its error doesn't quote
// the text.
func ParseCode(typed string) (Code, error) {
	symbols := strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Dash, r) {
			return -1
		}
		return r
	}, lookAlikes.Replace(strings.ToUpper(typed)))
	if strings.Trim(symbols, codeAlphabet) != "" {
		return "", errors.New("a code has only digits, and letters other than U; read it again from the node's console")
	}
	if len(symbols) != codeLength {
		return "", fmt.Errorf("a code has %d letters and digits, and this has %d", codeLength, len(symbols))
	}
	return grouped(symbols), nil
}

// side keeps the proof of one end from being sent back as that of the other.
type side string

const ownerSide, nodeSide side = "owner", "node"

func (c Code) proof(by side, binding []byte) []byte {
	mac := hmac.New(sha256.New, []byte(c))
	fmt.Fprintf(mac, "%s\n%s", by, binding)
	return mac.Sum(nil)
}

var namePattern = regexp.MustCompile(`^node-[0-9a-f]{8}$`)

// NewName returns a random name for a waiting node. The hostname won't do: DHCP may give one to several nodes, and
// the config changes it.
func NewName() string {
	random := make([]byte, 4)
	_, _ = rand.Read(random) // It never fails.
	return fmt.Sprintf("node-%x", random)
}

// IsName reports whether NewName could have returned text.
func IsName(text string) bool { return namePattern.MatchString(text) }
