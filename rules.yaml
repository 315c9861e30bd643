# yaml-language-server: $schema=./rules.schema.json
# Every rule that matches a request applies to it. docs/rules.md lists the fields.
rules:
  # Pages and API calls. Static files are left out, since one page view can fetch dozens.
  - name: per-ip
    algorithm: sliding-window
    limit: 120
    window: 1m
    match:
      except: &static-files
        method: GET
        path:
          - /assets/*
          - /static/*
          - /_next/*
          - "*.css"
          - "*.js"
          - "*.mjs"
          - "*.map"
          - "*.wasm"
          - "*.png"
          - "*.jpg"
          - "*.jpeg"
          - "*.gif"
          - "*.webp"
          - "*.avif"
          - "*.svg"
          - "*.ico"
          - "*.woff"
          - "*.woff2"
          - "*.ttf"
          - "*.otf"
          - "*.mp4"
          - "*.webm"

  # A far higher limit of their own, so that adding ".css" to a path is no way to flood the origin.
  - name: static-files
    match: *static-files
    limit: 3000
    window: 1m

  # Rails and some other frameworks run the same action for /login.json, or any other suffix.
  - name: login
    match: { path: [/login, /login.*], method: POST }
    algorithm: sliding-log
    limit: 5
    window: 1m

  # Only for service-binding calls that name it, as workers/example-caller does.
  - name: emails
    key: caller
    limit: 300
    window: 3h
