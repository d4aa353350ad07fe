import psycopg


def create_database(stack, name):
    """Create an empty database on the PostgreSQL server of `stack`, and return its URL."""
    url = stack.environment["DATABASE_URL"]
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"
