"""The centre's LDAP directory: docs/sysadmins/ldap.md. `cluster_portal.directory` syncs from it.

Only `server` and `binding` need the `ldap` extra, so they are imported where they are called.
"""
