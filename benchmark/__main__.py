from bearingbench.cli import main

main()
