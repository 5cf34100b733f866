4---
a: b c # note
'd':
- - e
  - {f: "g", h: [i, -1,
     j:k]}
- l: m#n
  o:
p:
  q: http://r
