requires_ansible: ">=2.14.0"
action_groups:
  all:
    - authentication
    - bdev
    - config
    - facts
    - iscsi_auth_group
    - iscsi_initiator_group
    - iscsi_options
    - iscsi_portal_group
    - iscsi_target
    - key
    - rate_limits
    - store
    - subsystem
    - transport
    - vhost_controller
    - volume
