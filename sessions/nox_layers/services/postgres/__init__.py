"""PostgreSQL for a layer.

nox starts one ``broker`` for a job. It owns the servers or databases and resets them; workers ask it
through ``client``. Only the broker imports psycopg, because merely being importable makes Django prefer
it to psycopg2, and because a test may patch whatever lives in its own process.
"""
