1machines:
  - {name: a, cores: 4, memory: 4G, speed: 1.25, price: 0.05, quantum: 1s, minimum: 1m, boot: 30s, bandwidth: 100M, available: 8}
  - {name: b, price: 1}
