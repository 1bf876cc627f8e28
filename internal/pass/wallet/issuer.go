package wallet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/hushgram/hushgram/internal/pass"
)

const (
	answerTimeout  = 15 * time.Second
	maxAnswerBytes = 4 << 10
)

// ErrAllowance says that the issuer will give this account no more passes for a day.
var ErrAllowance = errors.New("the account has had all its passes for the report's day, on this device or others; the operator can raise pass_allowance")

// Issuer is a device's way to the issuer.
type Issuer struct {
	// URL must pass [pass.CheckURL].
	URL string
	// Token gives the user's sign-in token.
	Token func(context.Context) (string, error)
	// Transport is nil for the default. It must not resume TLS sessions.
	Transport http.RoundTripper
	// Progress, if set, is called after each answer.
	Progress func()
}

// sign sends a TokenRequest, and returns the TokenResponse.
func (i *Issuer) sign(ctx context.Context, day pass.Day, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	token, err := i.Token(ctx)
	token = strings.TrimSpace(token)
	if err == nil && token == "" {
		err = errors.New("it is empty; reports wait until the user signs in")
	}
	if err != nil {
		return nil, fmt.Errorf("get the sign-in token: %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(i.URL, "/")+pass.PassesPath+day.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {pass.RequestMediaType}, "User-Agent": {""}}
	// A connection that stayed open would show the issuer how long the app runs.
	request.Close = true
	// A redirect would take the token to an address that the app did not name.
	client := http.Client{Transport: i.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("reach the issuer of passes: %w", err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return nil, fmt.Errorf("read the issuer's answer: %w", err)
	}
	if i.Progress != nil {
		i.Progress()
	}
	if response.StatusCode == http.StatusOK {
		return answer, nil
	}
	// Only the issuer's own refusal is final. A proxy's 403 has no such body.
	refusal := pass.Refusal{Description: "check the issuer's URL"}
	if json.Unmarshal(answer, &refusal) == nil && refusal.Reason == pass.ReasonSpent {
		return nil, ErrAllowance
	}
	return nil, fmt.Errorf("the issuer of passes answered %d: %.300q", response.StatusCode, refusal.Description)
}
