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
    served: "{{ ansible_facts.basalt.bdevs | selectattr('name', 'eq', 'Disk0') | list }}"
    # Partitions are counted in blocks, so give a file that has been used the size that it had.
    block_size: "{{ served[0].block_size if served else 4096 }}"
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
      when: not served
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
        block_size: "{{ block_size }}"

    - name: Offer it to the hosts
      basalt.storage.subsystem:
        nqn: "{{ nqn }}"
        namespaces:
          - bdev_name: Disk0
        listeners:
          - traddr: "{{ address }}"
            trsvcid: "{{ service_port }}"
        hosts: "{{ host_nqns }}"
