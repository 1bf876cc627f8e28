package issuer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/time/rate"

	"github.com/hushgram/hushgram/internal/pass"
)

const (
	providerTimeout = 15 * time.Second
	// go-oidc keeps a provider's keys until it meets an unknown one. Starting afresh this often ends
	// the trust in a key that the provider has withdrawn.
	providerLifetime = time.Hour
)

var errNoProvider = errors.New("the issuer has not yet reached the sign-in provider; check signin_provider")

// signIn checks the app's sign-in tokens.
type signIn struct {
	provider, audience string
	client             *http.Client
	verifier           atomic.Pointer[oidc.IDTokenVerifier]
	// discovered belongs to the caller of refresh.
	discovered time.Time
}

func newSignIn(provider, audience string, transport http.RoundTripper) *signIn {
	limited := limitedTransport{transport, rate.NewLimiter(1, 10)}
	return &signIn{provider: provider, audience: audience, client: &http.Client{Transport: limited, Timeout: providerTimeout}}
}

// refresh reads the provider's discovery document if that is due. After a failure, the last one stays in use.
func (s *signIn) refresh(ctx context.Context) error {
	if time.Since(s.discovered) < providerLifetime {
		return nil
	}
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, s.client), s.provider)
	if err != nil {
		return fmt.Errorf("%w; signin_provider must be exactly the iss of the sign-in tokens", err)
	}
	s.verifier.Store(provider.Verifier(&oidc.Config{ClientID: s.audience}))
	s.discovered = time.Now()
	return nil
}

// account returns the subject of a valid token.
func (s *signIn) account(ctx context.Context, token string) (string, error) {
	verifier := s.verifier.Load()
	if verifier == nil {
		return "", errNoProvider
	}
	verified, err := verifier.Verify(ctx, token)
	if err != nil {
		return "", err
	}
	if verified.Subject == "" {
		return "", errors.New("it has no sub")
	}
	return verified.Subject, nil
}

// limitedTransport spares the provider, because go-oidc fetches its keys again for every forged token.
type limitedTransport struct {
	next    http.RoundTripper
	limiter *rate.Limiter
}

func (t limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := pass.CheckURL("the sign-in provider", request.URL.String()); err != nil {
		return nil, err
	}
	if !t.limiter.Allow() {
		return nil, errors.New("the sign-in provider was asked a moment ago")
	}
	return t.next.RoundTrip(request)
}
