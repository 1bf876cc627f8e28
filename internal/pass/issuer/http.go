package issuer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/pass"
)

// requestsPerSecond is more than one process can sign, so it refuses only floods.
const requestsPerSecond = 5000

var (
	errRate      = errors.New("too many requests are arriving; try again later")
	errSignIn    = errors.New("the sign-in token was refused")
	errMediaType = errors.New("the Content-Type is unknown; use " + pass.RequestMediaType)
)

// refusals gives the status and reason of each error that is not the issuer's own fault.
var refusals = []struct {
	err    error
	status int
	reason string
}{
	{errNoProvider, http.StatusServiceUnavailable, "not_ready"},
	{errSignIn, http.StatusUnauthorized, "unauthorized"},
	{errAllowance, http.StatusForbidden, pass.ReasonSpent},
	{ErrDay, http.StatusNotFound, "unlisted_window"},
	{errMediaType, http.StatusUnsupportedMediaType, "wrong_type"},
	{pass.ErrRequest, http.StatusUnprocessableEntity, "malformed"},
	{errBusy, http.StatusTooManyRequests, "rate_limited"},
	{errRate, http.StatusTooManyRequests, "rate_limited"},
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Any site may call: the token is a header, and there are no cookies to protect.
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Cache-Control", "no-store")
	if !i.rate.Allow(fair.SenderOf(r.Context()), 1) {
		i.refuse(w, errRate)
		return
	}
	i.mux.ServeHTTP(w, r)
}

func (i *Issuer) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+pass.KeysPath+"{day}", func(w http.ResponseWriter, r *http.Request) {
		key, err := i.Key(r.Context(), dayIn(r))
		if err != nil {
			i.refuse(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(key.Bytes())
	})
	mux.HandleFunc("POST "+pass.PassesPath+"{day}", func(w http.ResponseWriter, r *http.Request) {
		signature, err := i.answer(r)
		if err != nil {
			i.answers.WithLabelValues(strconv.Itoa(i.refuse(w, err))).Inc()
			return
		}
		i.answers.WithLabelValues("200").Inc()
		w.Header().Set("Content-Type", pass.ResponseMediaType)
		_, _ = w.Write(signature) // A device that gets no answer asks again.
	})
	mux.HandleFunc("OPTIONS "+pass.PassesPath+"{day}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
		w.Header().Set("Access-Control-Max-Age", "86400")
		w.WriteHeader(http.StatusNoContent)
	})
	return mux
}

// dayIn reads the path's day. Anything but a number gives a day that the issuer does not sign for.
func dayIn(r *http.Request) pass.Day {
	day, _ := strconv.ParseUint(r.PathValue("day"), 10, 32)
	return pass.Day(day)
}

func (i *Issuer) answer(r *http.Request) ([]byte, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, fmt.Errorf("%w: send it as a bearer token", errSignIn)
	}
	account, err := i.signIn.account(r.Context(), token)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errSignIn, err)
	}
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != pass.RequestMediaType {
		return nil, errMediaType
	}
	request, err := io.ReadAll(io.LimitReader(r.Body, int64(pass.RequestSize)+1))
	if err != nil || len(request) != pass.RequestSize {
		return nil, pass.ErrRequest
	}
	return i.sign(account, dayIn(r), request)
}

func (i *Issuer) refuse(w http.ResponseWriter, err error) (status int) {
	status, answer := http.StatusServiceUnavailable, pass.Refusal{Reason: "unavailable", Description: "the issuer cannot use its file"}
	for _, known := range refusals {
		if errors.Is(err, known.err) {
			status, answer = known.status, pass.Refusal{Reason: known.reason, Description: err.Error()}
			break
		}
	}
	if answer.Reason == "unavailable" {
		i.options.Log.Error().Err(err).Msg(answer.Description)
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer)
	return status
}
