"""``python -m shop seed`` prepares the database in DATABASE_URL. ``python -m shop`` serves it."""

import argparse


def serve(port: int) -> None:
    import uvicorn

    uvicorn.run("shop.app:create_app", factory=True, host="127.0.0.1", port=port)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m shop")
    parser.add_argument("command", nargs="?", choices=["serve", "seed"], default="serve")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    if args.command == "seed":
        from shop.seed import prepare

        prepare()
    else:
        serve(args.port)


if __name__ == "__main__":
    main()
