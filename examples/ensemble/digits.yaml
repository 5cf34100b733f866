# Short: makes a table of squares, and tallies their first and last digits. It is the one that suffers if it must wait.
# The runtimes are those of a full-size study. The commands are cut down, so that a run takes a moment.
steps:
  squares:
    runtime: 2m
    outputs: out/digits/squares.txt
    run: seq 1000 | awk '{ print $1 * $1 }' > {outputs}

  first:
    runtime: 4m
    inputs: out/digits/squares.txt
    outputs: out/digits/first.txt
    run: grep -o '^.' {inputs} | sort | uniq -c > {outputs}

  last:
    runtime: 3m
    inputs: out/digits/squares.txt
    outputs: out/digits/last.txt
    run: grep -o '.$' {inputs} | sort | uniq -c > {outputs}
