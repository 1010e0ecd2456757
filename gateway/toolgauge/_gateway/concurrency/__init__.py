"""Running and waiting for functions, with one interface for threads and for asyncio."""
