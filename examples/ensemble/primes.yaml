# Wide: counts the primes in twelve blocks of numbers, and adds up the counts.
# The runtimes are those of a full-size study. The commands are cut down, so that a run takes a moment.
params:
  block: 1..12

steps:
  sieve:
    for_each: block
    runtime: 9m
    outputs: out/primes/{block}.count
    run: seq {block}000 {block}999 | factor | awk 'NF == 2' | wc -l > {outputs}

  total:
    runtime: 1m
    inputs: out/primes/{block}.count
    outputs: out/primes/total.txt
    run: awk '{ sum += $1 } END { print sum, "primes" }' {inputs} | tee {outputs}
