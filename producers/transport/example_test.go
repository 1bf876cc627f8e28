package transport_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/hushgram/hushgram/producers/transport"
)

func ExampleDial() {
	// This stands in for an edge that has another token.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println(r.Method, r.URL.Path)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()

	ctx := context.Background()
	edge, err := transport.Dial(ctx, transport.Options{URL: server.URL, Token: "the device token"})
	if err != nil {
		log.Panic(err)
	}
	defer edge.Close()
	if _, err := edge.Manifest(ctx); err != nil {
		fmt.Println("the edge refused")
	}
	// Output:
	// GET /v1/manifest
	// the edge refused
}
