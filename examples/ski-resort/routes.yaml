routes:
  - path: /skiers/{resort}/seasons/{season}/days/{day}/skiers/{skier}
    queue: rides
    parameters:
      resort: {type: integer, min: 1, max: 10}
      season: {type: integer, min: 2000, max: 2100}
      day: {type: integer, min: 1, max: 366}
      skier: {type: integer, min: 1, max: 100000}
    body:
      time: {type: integer, min: 1, max: 360}  # Minutes since the lifts opened.
      lift: {type: integer, min: 1, max: 40}
