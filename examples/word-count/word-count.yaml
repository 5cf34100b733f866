# Counts the words of three texts side by side, then prints the most common ones of them all.
params:
  text: [harbour, orchard, railway]

steps:
  split:
    for_each: text                  # One task for each text.
    inputs: texts/{text}.txt
    outputs: out/{text}.words
    run: tr -cs A-Za-z '\n' < {inputs} | tr A-Z a-z > {outputs}

  count:
    for_each: text
    inputs: out/{text}.words        # It waits for the task that writes this file.
    outputs: out/{text}.counts
    run: sort {inputs} | uniq -c | sort -k1,1nr -k2 > {outputs}

  top:
    inputs: out/{text}.words        # Without for_each, this stands for all three files.
    outputs: out/top.txt
    run: |
      sort {inputs} | uniq -c | sort -k1,1nr -k2 | head -n 5 > {outputs}
      cat {outputs}
