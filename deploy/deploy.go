// Package deploy runs Hushgram inside a Go program. Begin with [StartSandbox], which gives an
// app's tests a whole pipeline that leaves nothing behind.
//
// The folders beside this package hold the files for NATS, Redis, Compose and Kubernetes.
package deploy

import (
	_ "embed"

	"github.com/hushgram/hushgram/internal/system"
)

var (
	//go:embed nats/edge.conf
	edgeAccounts string
	//go:embed nats/core.conf
	coreAccounts string
	//go:embed nats/shuffler.conf
	shufflerAccounts string
)

// Accounts gives the hushgram command the files in nats/ that its embedded servers share with
// stock ones. An app has no need to call it.
func Accounts() system.Accounts {
	return system.Accounts{Edge: edgeAccounts, Core: coreAccounts, Shuffler: shufflerAccounts}
}
