from manyleaf.cli import main

main()
