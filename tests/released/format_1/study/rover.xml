<mujoco>
  <option timestep="0.01" integrator="RK4"/>
  <worldbody>
    <light pos="0 0 3"/>
    <body name="cart">
      <joint name="rail" type="slide" axis="1 0 0" damping="1"/>
      <geom type="box" size="0.2 0.1 0.05" mass="2" rgba="1 0 0 1"/>
      <include file="parts/arm.xml"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="drive" joint="rail" gear="3" ctrlrange="-2 2"/>
  </actuator>
  <keyframe>
    <key name="raised" qpos="0.5 1"/>
  </keyframe>
</mujoco>
