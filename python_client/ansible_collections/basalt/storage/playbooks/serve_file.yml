# Serves a file over NVMe/TCP to the hosts that are listed:
#
#   ansible-playbook -i storage1, basalt.storage.serve_file --diff \
#     -e '{address: 192.0.2.1, host_nqns: ["nqn.2026-01.org.example:web1"]}'
- name: Serve a file over NVMe/TCP
  hosts: all
  become: true
  gather_facts: false
  vars:
    image: /srv/disk0.img
    size: 10G
    daemon_user: basalt
    nqn: nqn.2026-01.org.example:disk0
    address: 127.0.0.1
    service_port: 4420
    host_nqns: []
    is_new: "{{ 'Disk0' not in ansible_facts.basalt.bdevs | map(attribute='name') }}"
  module_defaults:
    group/basalt.storage.all:
      socket: "{{ basalt_socket | default('/run/basalt/rpc.sock') }}"

  tasks:
    - name: Gather facts
      basalt.storage.facts:

    - name: Stop if the file has gone, since a blank one would be served in its place
      ansible.builtin.assert:
        that: "'bdev/Disk0' not in ansible_facts.basalt.state.missing | map(attribute='name')"
        fail_msg: Disk0 is missing; rpc.py status says why
        quiet: true

    - name: Make the file, unless it is there
      when: is_new
      ansible.builtin.command:
        argv: [truncate, --size, "{{ size }}", "{{ image }}"]
        creates: "{{ image }}"

    - name: Give it to the daemon alone
      ansible.builtin.file:
        path: "{{ image }}"
        owner: "{{ daemon_user }}"
        mode: "0600"
        state: touch
        access_time: preserve
        modification_time: preserve

    - name: Start NVMe/TCP
      basalt.storage.transport:
        trtype: TCP

    - name: Open the file
      basalt.storage.bdev:
        name: Disk0
        type: aio
        filename: "{{ image }}"
        # Partitions are counted in blocks, so a disk that is served keeps the size that it has.
        block_size: "{{ 4096 if is_new else omit }}"

    - name: Offer it to the hosts
      basalt.storage.subsystem:
        nqn: "{{ nqn }}"
        namespaces:
          - bdev_name: Disk0
        listeners:
          - traddr: "{{ address }}"
            trsvcid: "{{ service_port }}"
        hosts: "{{ host_nqns }}"
