// Package passtest serves a sign-in provider on loopback, for tests and benchmarks of passes.
package passtest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"github.com/hushgram/hushgram/internal/testbed"
)

// Audience is the aud of the provider's tokens.
const Audience = "test-app"

const keyID = "only"

// Provider is an OpenID provider that signs a token for anyone.
type Provider struct {
	*httptest.Server
	// Requests counts the requests that it has served.
	Requests atomic.Int64
	key      *ecdsa.PrivateKey
}

// NewProvider starts a provider. The caller closes it.
func NewProvider() *Provider {
	p := &Provider{key: testbed.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	documents := &oidctest.Server{
		PublicKeys: []oidctest.PublicKey{{PublicKey: p.key.Public(), KeyID: keyID, Algorithm: oidc.ES256}},
		Algorithms: []string{oidc.ES256},
	}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.Requests.Add(1)
		documents.ServeHTTP(w, r)
	}))
	documents.SetIssuer(p.URL)
	return p
}

// Token signs a valid token for an account, with any claims replaced.
func (p *Provider) Token(account string, replaced map[string]any) string {
	claims := map[string]any{"iss": p.URL, "aud": Audience, "sub": account, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, replaced)
	return oidctest.SignIDToken(p.key, keyID, oidc.ES256, string(testbed.Must(json.Marshal(claims))))
}

// SignedIn is the token callback of an app whose user has this account.
func (p *Provider) SignedIn(account string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return p.Token(account, nil), nil }
}
