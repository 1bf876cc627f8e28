package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// go-redis returns its errors to the caller, so its own log would only repeat them.
func init() { logging.Disable() }

// RedisOptions say how to reach Redis or Valkey.
type RedisOptions struct {
	// URL has the scheme redis, redis-cluster or redis-sentinel, or with TLS rediss, rediss-cluster
	// or rediss-sentinel. The rest is as go-redis reads it: more servers go in addr parameters.
	// In a Sentinel URL, the part before @ is for the sentinels, and the username parameter for the servers.
	URL string
	// Password is used when the URL has none.
	Password string
	// TLS gives the authorities to trust, and the certificate to show if Redis asks for one.
	TLS *tls.Config
	// Namespace keeps apart the deployments that share a server.
	Namespace string
}

// ErrUnreachable says that Redis did not answer, so the caller may try again.
var ErrUnreachable = errors.New("cannot reach Redis")

// unsuitableError says that a server answered, but cannot be used.
type unsuitableError struct{ error }

// OpenRedis connects to Redis, and refuses a server that is too old or is set to evict keys.
func OpenRedis(ctx context.Context, options RedisOptions) (Store, error) {
	client, err := newClient(options)
	if err != nil {
		// A URL may hold a password, and url.Error quotes it.
		if quoting, ok := errors.AsType[*url.Error](err); ok {
			err = quoting.Err
		}
		return nil, fmt.Errorf("the Redis URL is not valid (%w); write it as redis://HOST:PORT", err)
	}
	if cluster, ok := client.(*redis.ClusterClient); ok {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return checkServer(ctx, node) })
	} else {
		err = checkServer(ctx, client)
	}
	if _, unsuitable := errors.AsType[unsuitableError](err); err != nil && !unsuitable {
		err = fmt.Errorf("%w (%w); check the URL, and that the server runs%s", ErrUnreachable, err, options.tlsAdvice())
	}
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return newRedisStore(client, options.Namespace), nil
}

func newClient(options RedisOptions) (redis.UniversalClient, error) {
	scheme, rest, _ := strings.Cut(options.URL, "://")
	scheme, topology, _ := strings.Cut(scheme, "-")
	plain := scheme + "://" + rest
	switch topology {
	case "cluster":
		parsed, err := redis.ParseClusterURL(plain)
		if err != nil {
			return nil, err
		}
		parsed.Dialer = options.tlsDialer(parsed.TLSConfig)
		parsed.Password, parsed.ContextTimeoutEnabled = cmp.Or(parsed.Password, options.Password), true
		return redis.NewClusterClient(parsed), nil
	case "sentinel":
		parsed, err := redis.ParseFailoverURL(plain)
		if err != nil {
			return nil, err
		}
		parsed.Dialer = options.tlsDialer(parsed.TLSConfig)
		parsed.Password, parsed.ContextTimeoutEnabled = cmp.Or(parsed.Password, options.Password), true
		return redis.NewFailoverClient(parsed), nil
	case "":
		if rest == "" {
			return nil, errors.New("it has no scheme")
		}
		parsed, err := redis.ParseURL(plain)
		if err != nil {
			return nil, err
		}
		parsed.Dialer = options.tlsDialer(parsed.TLSConfig)
		parsed.Password, parsed.ContextTimeoutEnabled = cmp.Or(parsed.Password, options.Password), true
		return redis.NewClient(parsed), nil
	}
	return nil, errors.New("its scheme is unknown")
}

func checkServer(ctx context.Context, server redis.UniversalClient) error {
	info := server.InfoMap(ctx)
	if err := info.Err(); redis.IsAuthError(err) {
		return unsuitableError{fmt.Errorf("this Redis refuses the user or password (%w); check the URL and collector/redis.password", err)}
	} else if err != nil {
		return err
	}
	version := info.Item("Server", "redis_version")
	major, _, _ := strings.Cut(version, ".")
	if number, err := strconv.Atoi(major); err == nil && number < 7 {
		return unsuitableError{fmt.Errorf("this Redis is version %s; use 7.0 or later, or Valkey", version)}
	}
	if policy := info.Item("Memory", "maxmemory_policy"); policy != "noeviction" && info.Item("Memory", "maxmemory") != "0" {
		return unsuitableError{fmt.Errorf("this Redis evicts keys (maxmemory-policy %s), so workers would keep replaying batches and live results would stall; set the policy to noeviction", policy)}
	}
	return nil
}
