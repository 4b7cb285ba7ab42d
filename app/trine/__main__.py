from trine.cli import main

main()
