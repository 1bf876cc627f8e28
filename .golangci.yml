version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - usetesting
  settings:
    misspell:
      ignore-rules: [mosquitto] # the MQTT client
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        privacy:
          files: ["${base-path}/privacy/**"]
          deny:
            - { pkg: github.com/hushgram/hushgram/config, desc: &alone privacy imports nothing else of ours }
            - { pkg: github.com/hushgram/hushgram/streams, desc: *alone }
        config:
          files: ["${base-path}/config/**"]
          deny:
            - { pkg: github.com/hushgram/hushgram/streams, desc: config builds on privacy only }
        producers:
          # The subscriber's example needs devices to have something to show.
          files: ["!${base-path}/producers/**", "!${base-path}/deploy/**", "!${base-path}/cmd/**", "!${base-path}/streams/example_test.go"]
          deny:
            - { pkg: github.com/hushgram/hushgram/producers, desc: &apart only deploy and cmd join the parties }
        relay:
          files: ["!${base-path}/relay/**", "!${base-path}/deploy/**", "!${base-path}/cmd/**"]
          deny:
            - { pkg: github.com/hushgram/hushgram/internal/relay, desc: *apart }
        aggregator:
          files: ["!${base-path}/aggregator/**", "!${base-path}/deploy/**", "!${base-path}/cmd/**"]
          deny:
            - { pkg: github.com/hushgram/hushgram/internal/aggregator, desc: *apart }
        deploy:
          files: ["!${base-path}/deploy/**", "!${base-path}/cmd/**", "!$test"]
          deny:
            - { pkg: github.com/hushgram/hushgram/deploy, desc: deploy builds on the parties and not the reverse }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
