version: "3"

vars:
  # Each has a go.mod of its own.
  MODULES: [., deploy/e2e]
  LINTER: github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0
  PYTHON: "{{.ROOT_DIR}}/.tools/python/bin/python"
  # The task `tools` puts Node here if the machine's own is missing or too old.
  NODE_DIR: "{{.ROOT_DIR}}/.tools/node"
  USE_NODE: export PATH="{{.NODE_DIR}}/bin:$PATH"

tasks:
  default:
    cmds: ["{{.TASK_EXE}} --list"]
    silent: true

  test:
    desc: Run all tests with the race detector, on servers that they start themselves
    deps: [python-tools, js-tools]
    cmds:
      - go test -race -timeout 15m ./...
      - go test ./internal/system -run TestOneAddressCannotCrowdOutAnother
      - "{{.USE_NODE}} && go -C deploy/e2e test -race -timeout 15m ./..."
      - cd producers/python && "{{.PYTHON}}" -m pytest -q
      - cd producers/js && {{.USE_NODE}} && npm run --silent build && npm test

  tools:
    desc: Install Redis, Python, Node, and C and C++ compilers, if they are missing
    run: once
    cmds: ['sh deploy/e2e/setup/install.sh "{{.NODE_DIR}}"']

  python-tools:
    internal: true
    run: once
    deps: [tools]
    status: [cmp -s producers/python/requirements-dev.txt .tools/python/installed.txt]
    cmds:
      - python3 -m venv --clear .tools/python
      - '"{{.PYTHON}}" -m pip install --quiet --disable-pip-version-check -r producers/python/requirements-dev.txt'
      - cp producers/python/requirements-dev.txt .tools/python/installed.txt

  js-tools:
    internal: true
    run: once
    dir: producers/js
    deps: [tools]
    status: [cmp -s package-lock.json node_modules/installed.json]
    cmds:
      - "{{.USE_NODE}} && npm ci --ignore-scripts --no-audit --no-fund"
      - cp package-lock.json node_modules/installed.json

  lint:
    desc: Run each language's linter and type checker
    deps: [python-tools, js-tools]
    cmds:
      - for: {var: MODULES}
        cmd: cd {{.ITEM}} && go mod tidy -diff && go vet ./... && go run {{.LINTER}} run ./...
      - CGO_ENABLED=0 go vet ./internal/query/engine
      # Only hushgram-query needs cgo.
      - test -z "$(go list -deps -f '{{`{{if not .Standard}}{{range .CgoFiles}}{{.}}{{end}}{{end}}`}}' ./cmd/hushgram ./cmd/hushgram-device)"
      - cd producers/python && "{{.PYTHON}}" -m ruff check && "{{.PYTHON}}" -m ruff format --check && "{{.PYTHON}}" -m mypy
      - cd producers/js && {{.USE_NODE}} && npm run --silent lint
      - cd internal/aggregator/dashboard && {{.USE_NODE}} && PATH="{{.ROOT_DIR}}/producers/js/node_modules/.bin:$PATH" sh -c 'biome check --error-on-warnings && tsc'

  bench:
    desc: Measure the cost of a report beside its peers (`-- latency`, `-- scale`, `-- soak`, `-- --format json`)
    deps: [tools]
    cmds: ["go -C deploy/e2e run ./bench {{.CLI_ARGS}}"]

  chaos:
    desc: Require counts that are exact, or marked incomplete, under random faults, for a million reports and 20 seeds, and with passes (`-- -seed 7 -seeds 1`)
    deps: [tools]
    cmds: ["go -C deploy/e2e test ./faults -run '^TestChaos(WithPasses)?$' -parallel 1 -v -timeout 0 -args -reports 1000000 -accounts 50000 -seeds 20 {{.CLI_ARGS}}"]

  accuracy:
    desc: Measure the error on the tables in HUSHGRAM_DATA, and fail above a target
    cmds: [go -C deploy/e2e run ./figures accuracy]

  figures:
    desc: Draw the plots in docs/figures from the tables in HUSHGRAM_DATA (`-- shares` draws one)
    cmds: ["go -C deploy/e2e run ./figures {{.CLI_ARGS}}"]

  fuzz:
    desc: Run each fuzz target for a while (TIME=2m)
    cmds:
      - |
        for package in $(go list ./...); do
          for target in $(go test -list '^Fuzz' "$package" | grep '^Fuzz'); do
            go test -run '^$' -fuzz "^$target\$" -fuzzminimizetime 1x -fuzztime {{.TIME | default "2m"}} "$package"
          done
        done

  release:
    desc: Build the release archives and the clients' packages into dist/ (VERSION=v1.2.3)
    deps: [python-tools, js-tools]
    vars:
      DESCRIBED: {sh: "git describe --tags --always --dirty 2>/dev/null || echo unknown"}
      VERSION: "{{.VERSION | default .DESCRIBED}}"
      # Package registries take only a plain version number.
      NUMBER: '{{regexFind "^v?[0-9]+\\.[0-9]+\\.[0-9]+" .VERSION | trimPrefix "v" | default "0.0.0"}}'
      BUILD: go build -trimpath -ldflags "-s -w -X main.version={{.VERSION}}"
    cmds:
      - rm -rf dist
      - for: {matrix: {PROGRAM: [hushgram, hushgram-device], OS: [linux, darwin, windows], ARCH: [amd64, arm64]}}
        task: archive
        vars: {PROGRAM: "{{.ITEM.PROGRAM}}", OS: "{{.ITEM.OS}}", ARCH: "{{.ITEM.ARCH}}", CGO: "0", VERSION: "{{.VERSION}}", BUILD: "{{.BUILD}}"}
      - task: archive
        vars: {PROGRAM: hushgram-query, OS: "{{OS}}", ARCH: "{{ARCH}}", CGO: "1", VERSION: "{{.VERSION}}", BUILD: "{{.BUILD}}"}
      - for: {matrix: {OS: [linux, darwin, windows], ARCH: [amd64, arm64]}}
        cmd: cd producers/python && GOOS={{.ITEM.OS}} GOARCH={{.ITEM.ARCH}} HUSHGRAM_VERSION={{.NUMBER}} "{{.PYTHON}}" -m hatchling build -t wheel -d ../../dist
      - cd producers/js && {{.USE_NODE}} && rm -rf dist && npm run --silent build
      # The version is set in a copy, so that the checkout stays unchanged.
      - mkdir dist/npm && cp -R LICENSE producers/js/README.md producers/js/package.json producers/js/dist dist/npm/
      - cd dist/npm && {{.USE_NODE}} && npm pkg set version={{.NUMBER}} && npm pkg delete scripts devDependencies && npm pack --silent --pack-destination ..
      - rm -r dist/npm
      - cd dist && { sha256sum hushgram* || shasum -a 256 hushgram*; } > SHA256SUMS

  release-check:
    desc: Install this machine's archives, the npm tarball and the wheel from dist/ in empty folders, and run their main jobs
    deps: [js-tools]
    cmds: ['{{.USE_NODE}} && go -C deploy/e2e test ./packages -count 1 -args -dist "{{.ROOT_DIR}}/dist"']

  archive:
    internal: true
    vars:
      NAME: "{{.PROGRAM}}_{{.VERSION}}_{{.OS}}_{{.ARCH}}"
    cmds:
      - CGO_ENABLED={{.CGO}} GOOS={{.OS}} GOARCH={{.ARCH}} {{.BUILD}} -o dist/{{.NAME}}/ ./cmd/{{.PROGRAM}}
      - cp -R README.md CHANGELOG.md LICENSE docs dist/{{.NAME}}/
      # The docs link to these samples.
      - mkdir dist/{{.NAME}}/deploy && cd deploy && cp -R compose grafana kubernetes nats redis ../dist/{{.NAME}}/deploy/
      - tar -czf dist/{{.NAME}}.tar.gz -C dist {{.NAME}}
      - rm -r dist/{{.NAME}}
