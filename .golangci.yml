version: "2"

run:
  build-tags: [packages]
  allow-serial-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - makezero
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # The import rules of docs/architecture.md. A rule with an allow list forbids every other package of
    # this module. Tests, integration/ and internal/testenv have no rule.
    depguard:
      rules:
        base:
          <<: &own-packages-only
            list-mode: lax
            deny:
              - pkg: github.com/nereid-gpu/nereid
                desc: see the import rules in docs/architecture.md
          files:
            - ${base-path}/internal/sys/**
            - ${base-path}/internal/text/**
            - ${base-path}/internal/version/**
            - "!$test"
          allow:
            - github.com/nereid-gpu/nereid/internal/sys
            - github.com/nereid-gpu/nereid/internal/text
            - github.com/nereid-gpu/nereid/internal/version
        proto:
          <<: *own-packages-only
          files:
            - ${base-path}/internal/proto/**
            - "!$test"
          allow:
            - github.com/nereid-gpu/nereid/internal/sys
            - github.com/nereid-gpu/nereid/internal/text
            - github.com/nereid-gpu/nereid/internal/version
            - github.com/nereid-gpu/nereid/internal/proto
        neptune:
          <<: *own-packages-only
          files:
            - ${base-path}/internal/neptune/**
            - "!$test"
          allow:
            - github.com/nereid-gpu/nereid/internal/sys
            - github.com/nereid-gpu/nereid/internal/text
            - github.com/nereid-gpu/nereid/internal/version
            - github.com/nereid-gpu/nereid/internal/neptune
        screen:
          <<: *own-packages-only
          files:
            - ${base-path}/internal/screen/**
            - "!$test"
          allow:
            - github.com/nereid-gpu/nereid/internal/sys
            - github.com/nereid-gpu/nereid/internal/text
            - github.com/nereid-gpu/nereid/internal/version
            - github.com/nereid-gpu/nereid/internal/screen
            - github.com/nereid-gpu/nereid/internal/proto
        public:
          <<: *own-packages-only
          files:
            - ${base-path}/blob/**
            - ${base-path}/capset/**
            - ${base-path}/device/**
            - ${base-path}/qmp/**
            - ${base-path}/renderer/**
            - ${base-path}/virtqueue/**
            - ${base-path}/internal/qapi/**
            - ${base-path}/examples/**
            - "!$test"
          allow:
            - github.com/nereid-gpu/nereid/internal/sys
            - github.com/nereid-gpu/nereid/internal/text
            - github.com/nereid-gpu/nereid/internal/version
            - github.com/nereid-gpu/nereid/blob
            - github.com/nereid-gpu/nereid/capset
            - github.com/nereid-gpu/nereid/device
            - github.com/nereid-gpu/nereid/qmp
            - github.com/nereid-gpu/nereid/renderer
            - github.com/nereid-gpu/nereid/virtqueue
            - github.com/nereid-gpu/nereid/internal/qapi
            - github.com/nereid-gpu/nereid/internal/proto
            - github.com/nereid-gpu/nereid/internal/screen
        gen:
          <<: *own-packages-only
          files:
            - ${base-path}/internal/gen/**
            - "!$test"
          allow:
            - github.com/nereid-gpu/nereid/internal/sys
            - github.com/nereid-gpu/nereid/internal/text
            - github.com/nereid-gpu/nereid/internal/version
            - github.com/nereid-gpu/nereid/internal/gen
            - github.com/nereid-gpu/nereid/internal/neptune
        daemon:
          <<: *own-packages-only
          files:
            - ${base-path}/internal/daemon/**
            - "!$test"
          allow:
            - github.com/nereid-gpu/nereid/internal/sys
            - github.com/nereid-gpu/nereid/internal/text
            - github.com/nereid-gpu/nereid/internal/version
            - github.com/nereid-gpu/nereid/blob
            - github.com/nereid-gpu/nereid/capset
            - github.com/nereid-gpu/nereid/device
            - github.com/nereid-gpu/nereid/qmp
            - github.com/nereid-gpu/nereid/renderer
            - github.com/nereid-gpu/nereid/virtqueue
            - github.com/nereid-gpu/nereid/internal/daemon
            - github.com/nereid-gpu/nereid/internal/proto
            - github.com/nereid-gpu/nereid/internal/qapi
        render:
          <<: *own-packages-only
          files:
            - ${base-path}/internal/render/**
            - ${base-path}/cmd/nereid-d3d11/**
            - ${base-path}/cmd/nereid-virgl/**
            - "!$test"
          allow:
            - github.com/nereid-gpu/nereid/internal/sys
            - github.com/nereid-gpu/nereid/internal/text
            - github.com/nereid-gpu/nereid/internal/version
            - github.com/nereid-gpu/nereid/capset
            - github.com/nereid-gpu/nereid/renderer
            - github.com/nereid-gpu/nereid/internal/proto/saved
            - github.com/nereid-gpu/nereid/internal/render
            - github.com/nereid-gpu/nereid/internal/neptune
        guest:
          <<: *own-packages-only
          files:
            - ${base-path}/internal/guest/**
            - ${base-path}/cmd/libnereid-d3d11/**
            - ${base-path}/cmd/nereid-wine/**
            - "!$test"
          allow:
            - github.com/nereid-gpu/nereid/internal/sys
            - github.com/nereid-gpu/nereid/internal/text
            - github.com/nereid-gpu/nereid/internal/version
            - github.com/nereid-gpu/nereid/capset
            - github.com/nereid-gpu/nereid/internal/guest
            - github.com/nereid-gpu/nereid/internal/neptune
            - github.com/nereid-gpu/nereid/internal/proto
        operator:
          <<: *own-packages-only
          files:
            - ${base-path}/internal/operator/**
            - ${base-path}/cmd/nereid/**
            - "!$test"
          allow:
            - github.com/nereid-gpu/nereid/internal/sys
            - github.com/nereid-gpu/nereid/internal/text
            - github.com/nereid-gpu/nereid/internal/version
            - github.com/nereid-gpu/nereid/blob
            - github.com/nereid-gpu/nereid/capset
            - github.com/nereid-gpu/nereid/device
            - github.com/nereid-gpu/nereid/qmp
            - github.com/nereid-gpu/nereid/renderer
            - github.com/nereid-gpu/nereid/virtqueue
            - github.com/nereid-gpu/nereid/internal/operator
            - github.com/nereid-gpu/nereid/internal/daemon
            - github.com/nereid-gpu/nereid/internal/qapi
        lab:
          files:
            - ${base-path}/internal/lab/**
            - ${base-path}/cmd/nereid-lab/**
            - "!$test"
          deny:
            - {pkg: github.com/nereid-gpu/nereid/internal/gen, desc: the lab does not import it}
            - {pkg: github.com/nereid-gpu/nereid/internal/testenv, desc: the lab does not import it}
            - {pkg: C, desc: the lab builds without cgo}
        renderer-core:
          files:
            - ${base-path}/internal/render/executor/**
            - ${base-path}/internal/render/dispatch/**
            - ${base-path}/internal/render/vulkan/**
            - "!$test"
          deny:
            - {pkg: github.com/nereid-gpu/nereid/internal/render/d3d11, desc: it is a back end}
            - {pkg: github.com/nereid-gpu/nereid/internal/render/d3d12, desc: it is a back end}
            - {pkg: github.com/nereid-gpu/nereid/internal/render/virgl, desc: it is a back end}
        d3d11:
          files:
            - ${base-path}/internal/render/d3d11/**
            - "!$test"
          deny:
            - {pkg: github.com/nereid-gpu/nereid/internal/render/d3d12, desc: it is another back end}
            - {pkg: github.com/nereid-gpu/nereid/internal/render/virgl, desc: it is another back end}
        d3d12:
          files:
            - ${base-path}/internal/render/d3d12/**
            - "!$test"
          deny:
            - {pkg: github.com/nereid-gpu/nereid/internal/render/d3d11, desc: it is another back end}
            - {pkg: github.com/nereid-gpu/nereid/internal/render/virgl, desc: it is another back end}
        virgl:
          files:
            - ${base-path}/internal/render/virgl/**
            - "!$test"
          deny:
            - {pkg: github.com/nereid-gpu/nereid/internal/render/d3d11, desc: it is another back end}
            - {pkg: github.com/nereid-gpu/nereid/internal/render/d3d12, desc: it is another back end}
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
