package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

// Topology is a way to run Redis.
type Topology int

// The topologies.
const (
	// Single is one server.
	Single Topology = iota
	// Sentinel is a primary, a replica and three sentinels.
	Sentinel
	// Cluster is three primaries.
	Cluster
)

// Redis is the store's servers.
type Redis struct {
	// URL is what aggregators take, and holds no password.
	URL                string
	Servers, Sentinels []*RedisServer
}

// RedisServer is one process, with the operator's connection to it.
type RedisServer struct {
	*Process
	Admin *redis.Client

	port, front string
}

// Primary finds the server that the sentinels name, or else the first.
func (r *Redis) Primary(ctx context.Context) (*RedisServer, error) {
	if len(r.Sentinels) == 0 {
		return r.Servers[0], nil
	}
	address, err := r.Sentinels[0].Admin.Do(ctx, "sentinel", "get-master-addr-by-name", "hushgram").StringSlice()
	if err != nil {
		return nil, err
	}
	for _, server := range r.Servers {
		if server.front == strings.Join(address, ":") {
			return server, nil
		}
	}
	return nil, fmt.Errorf("the sentinels name %v, which is no server", address)
}

// Wipe deletes every key.
func (r *Redis) Wipe(ctx context.Context) error {
	for _, server := range r.Servers {
		if err := server.Admin.FlushAll(ctx).Err(); err != nil && !redis.HasErrorPrefix(err, "READONLY") {
			return err
		}
	}
	return nil
}

// CanFailOver returns nil if the primary has its replica, and every sentinel knows that and the others.
func (r *Redis) CanFailOver(ctx context.Context) error {
	primary, err := r.Primary(ctx)
	if err != nil {
		return err
	}
	errs := []error{expect(primary.Admin.Info(ctx, "replication"), "state=online")}
	for _, sentinel := range r.Sentinels {
		errs = append(errs, expect(sentinel.Admin.Info(ctx, "sentinel"), "status=ok,address="+primary.front+",slaves=1,sentinels=3"))
	}
	return errors.Join(errs...)
}

func expect(reply *redis.StringCmd, text string) error {
	if reply.Err() == nil && !strings.Contains(reply.Val(), text) {
		return fmt.Errorf("no %q in %s", text, reply.Val())
	}
	return reply.Err()
}

func (r *Rig) startRedis(ctx context.Context) (*Redis, error) {
	if _, err := os.Stat(r.Home.Path(system.CollectorRedisPassword)); err != nil {
		if err := keystore.WriteSecret(r.Home.Path(system.CollectorRedisPassword), []byte(rand.Text()+"\n")); err != nil {
			return nil, err
		}
	}
	admin := rand.Text()
	if err := keystore.WriteSecret(r.adminPasswordFile(), []byte(admin+"\n")); err != nil {
		return nil, err
	}
	store := new(Redis)
	add := func(to *[]*RedisServer, role string, env []string, options ...string) error {
		name := fmt.Sprintf("redis-%d", len(*to))
		if role == "sentinel" {
			name = fmt.Sprintf("sentinel-%d", len(*to))
		}
		server, err := r.startRedisServer(ctx, name, role, admin, env, options)
		*to = append(*to, server)
		return err
	}
	scheme := "redis"
	if r.options.TLS {
		scheme = "rediss"
	}

	if r.options.Redis == Cluster {
		for range 3 {
			if err := add(&store.Servers, "cluster", nil, "--cluster-port", testbed.FreePort()); err != nil {
				return nil, err
			}
		}
		store.URL = fmt.Sprintf("%s-cluster://hushgram@%s?addr=%s&addr=%s", scheme, store.Servers[0].front, store.Servers[1].front, store.Servers[2].front)
		return store, store.formCluster(ctx)
	}
	if err := add(&store.Servers, "single", nil); err != nil {
		return nil, err
	}
	if r.options.Redis == Single {
		store.URL = scheme + "://hushgram@" + store.Servers[0].front
		return store, nil
	}
	if err := add(&store.Servers, "single", nil); err != nil {
		return nil, err
	}
	// A command, unlike an option, leaves the roles to the sentinels after a restart.
	host, port, _ := net.SplitHostPort(store.Servers[0].front)
	replica := store.Servers[1].Admin
	if err := errors.Join(replica.Do(ctx, "replicaof", host, port).Err(), replica.ConfigRewrite(ctx).Err()); err != nil {
		return nil, err
	}
	err := Until(ctx, "the replica follows", func() error { return expect(store.Servers[0].Admin.Info(ctx, "replication"), "connected_slaves:1") })
	for i := 0; i < 3 && err == nil; i++ {
		err = add(&store.Sentinels, "sentinel", []string{"REDIS_PRIMARY=" + host + " " + port})
	}
	if err != nil {
		return nil, err
	}
	store.URL = fmt.Sprintf("%s-sentinel://%s?addr=%s&addr=%s&master_name=hushgram&username=hushgram", scheme, store.Sentinels[0].front, store.Sentinels[1].front, store.Sentinels[2].front)
	return store, nil
}

func (r *Rig) adminPasswordFile() string { return filepath.Join(r.Dir, "redis-admin.password") }

func (r *Rig) startRedisServer(ctx context.Context, name, role, admin string, env, options []string) (*RedisServer, error) {
	process, err := r.newProcess(name)
	if err != nil {
		return nil, err
	}
	server := &RedisServer{Process: process, port: testbed.FreePort()}
	server.front = local(server.port)
	if role == "single" {
		server.front, err = r.front(server.front)
		if err != nil {
			return nil, err
		}
		_, announced, _ := net.SplitHostPort(server.front)
		options = append(options, "--replica-announce-port", announced)
	}
	if role != "sentinel" {
		options = append(options, r.options.RedisOptions...)
	}
	process.command = slices.Concat([]string{"sh", Shipped("redis", "start.sh"), role, "--bind", loopback}, options)
	process.env = append(env, "REDIS_PORT="+server.port, "REDIS_SERVER="+cmp.Or(os.Getenv("HUSHGRAM_REDIS_SERVER"), "redis-server"),
		"REDIS_PASSWORD_FILE="+r.Home.Path(system.CollectorRedisPassword), "REDIS_ADMIN_PASSWORD_FILE="+r.adminPasswordFile())
	if r.options.TLS {
		process.env = append(process.env, "REDIS_TLS_DIR="+r.tlsDir())
	}
	trust, err := r.Home.ClientTLS()
	if err != nil {
		return nil, err
	}
	server.Admin = redis.NewClient(&redis.Options{Addr: local(server.port), Username: "admin", Password: admin, TLSConfig: trust, DialerRetries: 1})
	r.onClose(func() { server.Admin.Close() })
	process.ready = func(ctx context.Context) error {
		// The client would rest for a second after a few refused connections.
		socket, err := net.Dial("tcp", local(server.port))
		if err != nil {
			return err
		}
		socket.Close()
		return server.Admin.Ping(ctx).Err()
	}
	if err := r.launch(process); err != nil {
		return nil, err
	}
	return server, process.Ready(ctx)
}

func (r *Redis) formCluster(ctx context.Context) error {
	const slots = 16384
	for i, server := range r.Servers {
		bus, err := server.Admin.ConfigGet(ctx, "cluster-port").Result()
		err = errors.Join(err, server.Admin.Do(ctx, "cluster", "addslotsrange", i*slots/len(r.Servers), (i+1)*slots/len(r.Servers)-1).Err())
		for _, earlier := range r.Servers[:i] {
			err = errors.Join(err, earlier.Admin.Do(ctx, "cluster", "meet", loopback, server.port, bus["cluster-port"]).Err())
		}
		if err != nil {
			return err
		}
	}
	return Until(ctx, "the Redis Cluster has formed", func() (err error) {
		for _, server := range r.Servers {
			info := server.Admin.ClusterInfo(ctx)
			err = errors.Join(err, expect(info, "cluster_state:ok"), expect(info, fmt.Sprint("cluster_slots_ok:", slots)))
		}
		return err
	})
}
