name: ${.target}
target: ???  # module:Class
