//go:build unix

package guides

import "fmt"

// appSource wraps a page's two fragments of Go: one that opens a device, and one that records an event.
// `app N A B` runs N devices of group A, and N of group B, on each of which the event happens.
const appSource = `package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"

	"github.com/hushgram/hushgram/producers"
)

func read(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	return string(data)
}

func run(dir, arm, version string, happened bool) error {
	options := producers.Options{
		Dir: dir, Consent: producers.On, Signer: read("device/signer.pub"), Manifest: []byte(read("manifest.bin")),
		Edge: producers.Edge{URL: os.Getenv("HUSHGRAM_EDGE_URL"), Token: read("device/device.token")},
	}
	%s
	if err != nil {
		return err
	}
	if happened {
		%s
	}
	return errors.Join(device.Flush(context.Background()), device.Close())
}

func main() {
	size, _ := strconv.Atoi(os.Args[1])
	var fleet sync.WaitGroup
	for position, group := range os.Args[2:] {
		fleet.Go(func() {
			for i := range size {
				if err := run(fmt.Sprint("state/", group, "-", i), group, group, position == 1); err != nil {
					log.Fatal(err)
				}
			}
		})
	}
	fleet.Wait()
}
`

// buildApp returns the commands that build the page's fragments as ./app, and wait for the edge.
func (g *guide) buildApp() string {
	if len(g.fragments) != 2 {
		g.t.Fatalf("the page has %d fragments of Go, want 2", len(g.fragments))
	}
	source := fmt.Sprintf(appSource, g.fragments[0], g.fragments[1])
	g.fragments = nil
	return writeFile("main.go", source) + "go mod init app; go get; go build -ldflags='-s -w'; ready; hushgram manifest manifest.bin"
}
