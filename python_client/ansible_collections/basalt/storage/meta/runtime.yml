requires_ansible: ">=2.14.0"
action_groups:
  all: [authentication, bdev, config, facts, key, rate_limits, store, subsystem, transport, volume]
