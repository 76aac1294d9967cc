"""A `Backbone` for each library. They are slow to import, so `loading` imports only one."""
