0x-common: &common {cores: 2, memory: 1G, gpus: 0, retries: 1, timeout: 10m, runtime: 90s, resources: {licence: 1}}
params:
  n: 1..3
  text: [a, "b,c"]
  fixed: 010
steps:
  make:
    <<: *common
    for_each: [n, text]
    outputs: ./out//{text}.{n}
    env: {NAME: "{fixed}"}
    run: |
      echo "{text}" $(({n} + 1)) > {outputs}
  join:
    inputs: ["out/{text}.{n}"]
    after: make
    runtime: 1
    run: [cat, "{inputs}", "{{text}}"]
  call:
    runtime: 1
    for_each: n
    http: {url: "http://example.invalid/{n}", method: PUT, headers: {Accept: text/plain}, body: '{"n": "{n}"}'}
