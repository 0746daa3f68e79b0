"""The subcommands of `tegula`. Each has a `main`, which takes the options that `cli` has parsed."""
