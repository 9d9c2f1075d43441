package adoption

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const someCode Code = "7Q2MX-K4D9T-0BHRW-5EV13"

func TestACodeIsReadAsPeopleTypeIt(t *testing.T) {
	for _, typed := range []string{string(someCode), "7q2mxk4d9tobhrw5evl3", " 7Q2MX K4D9T–OBHRW-5EVI3\r\n"} {
		code, err := ParseCode(typed)
		require.NoError(t, err, typed)
		assert.Equal(t, someCode, code)
	}
	for typed, want := range map[string]string{
		"": "this has 0", "7Q2MX-K4D9T-0BHRW": "this has 15",
		"7Q2MX-K4D9T-0BURW-5EV13": "only digits", "7Q\x1b2": "only digits",
	} {
		_, err := ParseCode(typed)
		assert.ErrorContains(t, err, want)
	}
}

func TestEveryPlaceOfANewCodeTakesEverySymbol(t *testing.T) {
	seen := map[[2]int]bool{}
	for range 2000 {
		code := NewCode()
		parsed, err := ParseCode(string(code))
		require.NoError(t, err)
		require.Equal(t, code, parsed)
		for place, symbol := range strings.ReplaceAll(string(code), "-", "") {
			seen[[2]int{place, int(symbol)}] = true
		}
	}
	assert.Len(t, seen, 20*32, "100 bits")
}
