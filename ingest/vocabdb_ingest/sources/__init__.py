"""Where files come from. Every source yields `Folder`s."""
