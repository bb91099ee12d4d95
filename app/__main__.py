from outerfold.cli import main

main(prog_name="outerfold")
