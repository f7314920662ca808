- name: Upgrade the packages
  become: true
  ansible.builtin.package:
    name: "*"
    state: latest
  register: upgrade_packages

- name: Reboot
  become: true
  ansible.builtin.reboot:
  when: upgrade_packages is changed
