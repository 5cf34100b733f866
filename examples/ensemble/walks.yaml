# Deep: simulates four random walks, measures each, and finds the one that strayed furthest.
# The runtimes are those of a full-size study. The commands are cut down, so that a run takes a moment.
params:
  seed: 1..4

steps:
  walk:
    for_each: seed
    runtime: 14m
    outputs: out/walks/{seed}.path
    run: awk -v seed={seed} 'BEGIN { srand(seed); while (n++ < 10000) print x += rand() - 0.5 }' > {outputs}

  measure:
    for_each: seed
    runtime: 5m
    inputs: out/walks/{seed}.path
    outputs: out/walks/{seed}.reach
    run: tr -d - < {inputs} | sort -g | tail -n 1 > {outputs}

  compare:
    runtime: 3m
    inputs: out/walks/{seed}.reach
    outputs: out/walks/furthest.txt
    run: sort -g {inputs} | tail -n 1 | tee {outputs}
