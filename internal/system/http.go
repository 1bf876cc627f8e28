package system

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// serveHTTP serves a handler until the system stops, on the address of the setting named after the service.
func (s *System) serveHTTP(service Service, address string, handler http.Handler) error {
	setting := string(service) + "_listen"
	at, err := s.Home.checkListener(setting, address)
	if err != nil {
		return err
	}
	socket, err := net.Listen("tcp", at.address())
	if err != nil {
		return fmt.Errorf("%w; stop what uses that address, or set %s", err, setting)
	}
	scheme := "http://"
	if at.tls != nil {
		at.tls.NextProtos = []string{"h2", "http/1.1"}
		socket, scheme = tls.NewListener(socket, at.tls), "https://"
	}
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      5 * time.Minute,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    16 << 10,
		// The default log names the client's address.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	s.listening(service, scheme+socket.Addr().String())
	s.workers.Go(func() error {
		if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	s.workers.Go(func() error {
		<-s.ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), 2*time.Second)
		defer cancel()
		// Whatever outlasts the grace period is cut off.
		_ = server.Shutdown(grace)
		return server.Close()
	})
	return nil
}

func (s *System) serveHealth() error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	s.Registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "hushgram_ready", Help: "1 while /readyz says ok, and otherwise 0."}, func() float64 {
		if s.Ready() != nil {
			return 0
		}
		return 1
	}))
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.Registry, promhttp.HandlerOpts{}))
	return s.serveHTTP(Health, s.Home.Settings.HealthListen, mux)
}
