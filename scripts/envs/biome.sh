# The formatter and linter of the dashboard's JavaScript and CSS. It is one program, and needs no Node.
conda=(biome=2.4.8)
programs=(biome)
