---
- name: Put the engine's data on an XFS image file
  vars:
    __sandbox_host_script: >-
      data_image.py {{ sandbox_host_engine }} {{ __sandbox_host_engine.data }} {{ sandbox_host_data_image | quote }}
      {{ sandbox_host_data_size | string | quote }}
  block:
    - name: Check that this would hide no data
      ansible.builtin.script:
        cmd: "{{ __sandbox_host_script }} check"
        executable: "{{ ansible_facts.python.executable }}"
      register: __sandbox_host_data
      check_mode: false
      changed_when: "'\"changed\": true' in __sandbox_host_data.stdout"

    - name: Make and mount the file system  # noqa: no-handler (the engine must not start before it)
      when: __sandbox_host_data is changed and not ansible_check_mode
      block:
        - name: Look for the XFS tools
          ansible.builtin.stat:
            path: /usr/sbin/mkfs.xfs
          register: __sandbox_host_mkfs

        - name: Install them
          ansible.builtin.apt:
            name: xfsprogs
            update_cache: true
          when: not __sandbox_host_mkfs.stat.exists

        - name: Make the image file, and mount it now and at boot
          ansible.builtin.script:
            cmd: "{{ __sandbox_host_script }} make"
            executable: "{{ ansible_facts.python.executable }}"
          changed_when: true
