package adoption

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"monok8s.io/monok8s/internal/text"
)

func FuzzTypedCodeHasOneSpelling(f *testing.F) {
	f.Add(string(someCode))
	f.Add(" 7q2mx k4d9t–obhrw5evl3\r\n")
	f.Fuzz(func(t *testing.T, typed string) {
		code, err := ParseCode(typed)
		if err != nil {
			return
		}
		require.Regexp(t, `^([`+codeAlphabet+`]{5}-){3}[`+codeAlphabet+`]{5}$`, string(code))
		again, err := ParseCode(string(code))
		require.NoError(t, err)
		require.Equal(t, code, again)
	})
}

func FuzzConfigRequestIsRefusedOrWithinLimits(f *testing.F) {
	f.Add([]byte(`{"files": [{"name": "cluster.env", "data": "YT1i"}]}`))
	f.Add([]byte(`{"files": [{}, {}, {}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		server, node := waitingNode()
		request := httptest.NewRequest(http.MethodPost, configPath, bytes.NewReader(body))
		if _, err := server.configure(httptest.NewRecorder(), request); err != nil {
			require.Nil(t, node.files)
		}
		require.LessOrEqual(t, len(node.files), 2)
	})
}

// FuzzAnswerOfANode plays a node that the client can't trust.
func FuzzAnswerOfANode(f *testing.F) {
	done, err := json.Marshal(Progress{Node: "shop", Admin: &someAdmin})
	require.NoError(f, err)
	f.Add("HTTP/1.1 200 OK\r\n\r\n" + string(done))
	f.Add("HTTP/1.1 403 Forbidden\r\nContent-Length: 6\r\n\r\n\x1b[2Jno")
	f.Fuzz(func(t *testing.T, answer string) {
		conn := &connection{Writer: io.Discard, answers: bufio.NewReader(bytes.NewReader([]byte(answer)))}
		var progress Progress
		if err := conn.post(progressPath, nil, &progress); err != nil {
			require.Equal(t, text.Printable(err.Error()), err.Error())
			return
		}
		if progress.Admin == nil {
			return
		}
		file, err := progress.Admin.Kubeconfig()
		if err != nil {
			return
		}
		kubeconfig, err := clientcmd.Load(file)
		require.NoError(t, err)
		require.Len(t, kubeconfig.AuthInfos, 1)
		for _, user := range kubeconfig.AuthInfos {
			require.True(t, user.Exec == nil && user.AuthProvider == nil, "kubectl would run a program")
			require.Empty(t, user.ClientCertificate+user.ClientKey+user.TokenFile, "kubectl would read a file")
		}
	})
}
