package graph

func (g *Graph) Lanes() []int { return g.lanes() }
