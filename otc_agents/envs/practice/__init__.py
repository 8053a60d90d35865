"""The practice tower: a ray-cast game with Obstacle Tower's interface, which needs no display."""
