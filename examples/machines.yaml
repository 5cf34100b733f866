# What `taskbag plan` may rent. These types and prices are invented: copy the file, put in your own, and pass it
# with --machines. Only name and price are required.
machines:
  - name: small
    cores: 1
    memory: 4G
    speed: 1          # Of one core. A task takes its runtime divided by this.
    price: 0.05       # For an hour, in any currency.
    quantum: 1s       # Time is charged in whole steps of this.
    minimum: 1m       # The least time that is charged.
    boot: 30s         # Paid for, like transfers.
    bandwidth: 100M   # Bytes a second, to and from shared storage.

  - name: medium
    cores: 4
    memory: 16G
    speed: 1.25
    price: 0.28
    quantum: 1s
    minimum: 1m
    boot: 40s
    bandwidth: 250M

  - name: fast
    cores: 2
    memory: 8G
    speed: 2
    price: 0.36
    quantum: 1s
    minimum: 1m
    boot: 40s
    bandwidth: 250M
    available: 8      # The most that one plan may rent. Without it there is no limit.

  - name: large
    cores: 16
    memory: 128G
    speed: 1.5
    price: 1.3
    quantum: 1h
    boot: 90s
    bandwidth: 1G
    available: 4
