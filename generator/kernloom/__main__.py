from kernloom.cli import main

main()
